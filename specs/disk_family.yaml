# Conduction in a disk, for a range of graded materials.
problem:
  domain:
    x: [-1, 1]
    y: [-1, 1]
  shapes:
    disk: {kind: ball, center: [0, 0], radius: 1}
  region: disk
  fields: [u]
  parameters:
    m: {range: [0.1, 10], scale: log}
  equations:
    - -div((1 + m*(x^2 + y^2))*grad(u)) = 4
  conditions:
    boundary: u = 0
  reference:
    exact:
      u: log((1 + m)/(1 + m*(x^2 + y^2)))/m
