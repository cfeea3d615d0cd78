# Laplace's equation on a rectangle whose height is the parameter.
problem:
  domain:
    x: [-0.5, 0.5]
    y: [0, L]
  fields: [u]
  parameters:
    L: {range: [1, 4]}
  equations:
    - laplacian(u) = 0
  conditions:
    y = L: u = cos(pi*x)
    y = 0 or x = -0.5 or x = 0.5: u = 0
  reference:
    exact:
      u: cos(pi*x)*sinh(pi*y)/sinh(pi*L)
