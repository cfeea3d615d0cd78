# A nonlinear Poisson equation in ten dimensions, with a peak at the centre.
problem:
  domain:
    x1: [-1, 1]
    x2: [-1, 1]
    x3: [-1, 1]
    x4: [-1, 1]
    x5: [-1, 1]
    x6: [-1, 1]
    x7: [-1, 1]
    x8: [-1, 1]
    x9: [-1, 1]
    x10: [-1, 1]
  fields: [u]
  define:
    g: exp(-10*(x1^2 + x2^2 + x3^2 + x4^2 + x5^2 + x6^2 + x7^2 + x8^2 + x9^2 + x10^2))
  equations:
    - -laplacian(u) + u - u^3 = -laplacian(g) + g - g^3
  conditions:
    boundary: u = 0
  reference:
    exact:
      u: g
