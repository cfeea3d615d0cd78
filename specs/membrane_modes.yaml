# An eigenvalue problem: the six lowest modes of a circular drum, two pairs of which are degenerate.
problem:
  domain: {x: [-1, 1], y: [-1, 1]}
  region: x^2 + y^2 < 1
  fields: [u]
  eigenvalues:
    omega: {count: 6}
  equations:
    - -laplacian(u) = omega^2*u
  conditions:
    boundary: u = 0
