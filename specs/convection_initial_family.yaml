# Convection over a family of initial conditions: amplitudes and wave numbers.
problem:
  domain:
    x: [0, 2*pi]
    t: [0, 1]
  fields: [u]
  parameters:
    a1: {range: [1, 2]}
    a2: {range: [1, 3]}
  equations:
    - u_t + u_x = 0
  conditions:
    t = 0: u = a1*sin(a2*x)
    # Only whole wave numbers fit on a ring, so the wave enters from the left instead.
    x = 0: u = -a1*sin(a2*t)
  reference:
    exact:
      u: a1*sin(a2*(x - t))
