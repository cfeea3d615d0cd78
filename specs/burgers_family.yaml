# Burgers' equation for every viscosity across two decades.
problem:
  domain:
    x: [-1, 1]
    t: [0, 1]
  fields: [u]
  parameters:
    nu: {range: [1e-3, 1e-1], scale: log, train: 14, test: 6}
  equations:
    - u_t + u*u_x = nu*u_xx
  conditions:
    t = 0: u = -sin(pi*x)
    boundary: u = 0
  reference:
    solver: cole-hopf
