# Poisson's equation on the unit square, with a smooth solution.
problem:
  domain:
    x: [0, 1]
    y: [0, 1]
  fields: [u]
  define:
    g: exp(x)*sin(pi*x)*sin(2*pi*y)
  equations:
    - laplacian(u) = laplacian(g)
  conditions:
    boundary: u = 0
  reference:
    exact:
      u: g
