# The Helmholtz equation over two wave numbers, with a manufactured source.
problem:
  domain:
    x: [-1, 1]
    y: [-1, 1]
  fields: [u]
  parameters:
    a1: {range: [0.5, 1.5]}
    a2: {range: [0.5, 1.5]}
  define:
    g: sin(a1*pi*x)*sin(a2*pi*y)
  equations:
    - laplacian(u) + u = laplacian(g) + g
  conditions:
    boundary: u = g
  reference:
    exact:
      u: g
