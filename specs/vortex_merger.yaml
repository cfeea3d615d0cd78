# Two vortices that merge: unsteady incompressible flow, as a vorticity and a stream function.
problem:
  domain:
    x: [-pi, pi]
    y: [-pi, pi]
    t: [0, 20]
  periodic: [x, y]
  fields: [w, psi]
  define:
    nu: 0.005
  equations:
    - w_t + psi_y*w_x - psi_x*w_y = nu*laplacian(w)
    - laplacian(psi) = -w
  conditions:
    t = 0: w = -laplacian(exp(2*(cos(x - 0.7) + cos(y) - 2)) + exp(2*(cos(x + 0.7) + cos(y) - 2)))/2
    x = 0 and y = 0: psi = 0
  reference:
    file: vortex_merger_reference.csv
