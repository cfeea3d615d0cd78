# The Allen-Cahn equation: stiff phase separation with thin interfaces.
problem:
  domain:
    x: [-1, 1]
    t: [0, 1]
  periodic: [x]
  fields: [u]
  equations:
    - u_t = 1e-4*u_xx + 5*u - 5*u^3
  conditions:
    t = 0: u = x^2*cos(pi*x)
  reference:
    solver: spectral
