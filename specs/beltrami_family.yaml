# Unsteady 3-D Navier-Stokes (Beltrami flow), with the pressure given at one point only.
problem:
  domain:
    x: [-1, 1]
    y: [-1, 1]
    z: [-1, 1]
    t: [0, 1]
  fields: [u, v, w, p]
  parameters:
    a: {range: [0.5, 1.5], train: 6, test: 4}
  define:
    U: -a*(exp(a*x)*sin(a*y + z) + exp(a*z)*cos(a*x + y))*exp(-t)
    V: -a*(exp(a*y)*sin(a*z + x) + exp(a*x)*cos(a*y + z))*exp(-t)
    W: -a*(exp(a*z)*sin(a*x + y) + exp(a*y)*cos(a*z + x))*exp(-t)
  equations:
    - u_t + u*u_x + v*u_y + w*u_z = -p_x + laplacian(u)
    - v_t + u*v_x + v*v_y + w*v_z = -p_y + laplacian(v)
    - w_t + u*w_x + v*w_y + w*w_z = -p_z + laplacian(w)
    - u_x + v_y + w_z = 0
  conditions:
    t = 0: [u = U, v = V, w = W]
    boundary: [u = U, v = V, w = W]
    x = 0 and y = 0 and z = 0: p = -(U^2 + V^2 + W^2)/2
  reference:
    exact:
      u: U
      v: V
      w: W
      p: -(U^2 + V^2 + W^2)/2
