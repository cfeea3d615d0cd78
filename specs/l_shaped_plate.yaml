# Laplace's equation around a re-entrant corner, where the gradient is infinite.
problem:
  domain: {x: [-1, 1], y: [-1, 1]}
  shapes:
    notch: {kind: box, low: [0, -2], high: [2, 0]}
  region: not notch
  fields: [u]
  define:
    r: sqrt(x^2 + y^2)
    angle: atan2(-x - y, y - x)
    solution: r^(2/3)*cos(2/3*angle) + r^2*cos(2*angle)/2
  equations:
    - laplacian(u) = 0
  conditions:
    notch: u = 0
    walls: u = solution
  reference:
    exact: {u: solution}
