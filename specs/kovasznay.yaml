# Steady Navier-Stokes behind a grid (Kovasznay), for water in SI units: a 2 mm pitch at Re = 40.
problem:
  domain:
    x: [-0.5*h, h]
    y: [-0.5*h, 1.5*h]
  fields: [u, v, p]
  define:
    h: 2e-3
    rho: 1000
    mu: 1e-3
    U0: 0.02
    Re: rho*U0*h/mu
    lambda: Re/2 - sqrt(Re^2/4 + 4*pi^2)
    U: U0*(1 - exp(lambda*x/h)*cos(2*pi*y/h))
    V: U0*lambda/(2*pi)*exp(lambda*x/h)*sin(2*pi*y/h)
    P: rho*U0^2*(1 - exp(2*lambda*x/h))/2
  equations:
    - rho*(u*u_x + v*u_y) = -p_x + mu*laplacian(u)
    - rho*(u*v_x + v*v_y) = -p_y + mu*laplacian(v)
    - u_x + v_y = 0
  conditions:
    boundary: [u = U, v = V]
    x = 0 and y = 0: p = 0
  reference:
    exact: {u: U, v: V, p: P}
