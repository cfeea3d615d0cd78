# Conduction through the wall of a pipe, between two cylinders.
problem:
  domain:
    x: [-1, 1]
    y: [-1, 1]
    z: [0, 2]
  shapes:
    outer: {kind: cylinder, start: [0, 0, -1], end: [0, 0, 3], radius: 1}
    bore: {kind: cylinder, start: [0, 0, -1], end: [0, 0, 3], radius: 0.5}
  region: outer and not bore
  fields: [T]
  equations:
    - laplacian(T) = 0
  conditions:
    bore: T = 1
    outer: T = 0
    z = 0 or z = 2: T_n = 0
  outputs:
    heat_flow: {integral: T_n, over: bore}
  reference:
    exact: {T: log(x^2 + y^2)/log(0.25)}
