# An unknown field: the conductivity along a heated rod, found from its temperatures.
problem:
  domain:
    x: [0, 1]
  fields:
    - T
    - {name: k, positive: true}
  equations:
    - -diff(k*T_x, x) = 1
  conditions:
    x = 0: [T = 0, k*T_x = 2]
  data:
    - file: unknown_conductivity_readings.csv
  reference:
    exact:
      T: 2*atan(x) - log(1 + x^2)/2
      k: 1 + x^2
