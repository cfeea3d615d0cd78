# Viscous Burgers' equation: a sine wave steepens into a shock.
problem:
  domain:
    x: [-1, 1]
    t: [0, 1]
  fields: [u]
  define:
    nu: 0.01/pi
  equations:
    - u_t + u*u_x = nu*u_xx
  conditions:
    t = 0: u = -sin(pi*x)
    boundary: u = 0
  reference:
    solver: cole-hopf
