# A steel cantilever under an even load: a fourth-order equation in SI units.
problem:
  domain:
    x: [0, L]
  fields: [w]
  define:
    L: 3        # m
    E: 210e9    # Pa
    I: 8.36e-5  # m^4
    q: 5000     # N/m
  equations:
    - E*I*w_xxxx = -q
  conditions:
    x = 0: [w = 0, w_x = 0]
    x = L: [w_xx = 0, w_xxx = 0]
  reference:
    exact:
      w: -q*x^2*(6*L^2 - 4*L*x + x^2)/(24*E*I)
