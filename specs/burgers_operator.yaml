# Viscous Burgers' equation for any smooth initial condition: a nonlinear operator.
problem:
  domain:
    x: [0, 1]
    t: [0, 1]
  periodic: [x]
  fields: [u]
  parameters:
    u0: {kind: gaussian-field, depends: [x], mean: 0, std: 0.5, length_scale: 0.2}
  equations:
    - u_t + u*u_x = 0.01*u_xx
  conditions:
    t = 0: u = u0
  reference:
    solver: spectral
