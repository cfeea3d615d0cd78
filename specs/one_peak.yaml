# Poisson's equation with one narrow peak, which uniform points miss.
problem:
  domain:
    x: [-1, 1]
    y: [-1, 1]
  fields: [u]
  define:
    g: exp(-1000*((x - 0.5)^2 + (y - 0.5)^2))
  equations:
    - -laplacian(u) = -laplacian(g)
  conditions:
    boundary: u = 0
  reference:
    exact:
      u: g
