# An inverse problem: a diffusivity (0.7) found from 120 noisy temperature readings.
problem:
  domain:
    x: [0, 1]
    t: [0, 0.4]
  fields: [u]
  unknowns:
    D: {initial: 0.2, range: [0.01, 10]}
  equations:
    - u_t = D*u_xx
  conditions:
    t = 0: u = sin(pi*x)
    boundary: u = 0
  data:
    - file: inverse_heat_readings.csv
  reference:
    exact:
      u: exp(-0.7*pi^2*t)*sin(pi*x)
