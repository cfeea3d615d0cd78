# Drift and diffusion with two narrow peaks.
problem:
  domain:
    x: [-1, 1]
    y: [-1, 1]
  fields: [u]
  define:
    V: x^2 + y^2
    g: exp(-1000*((x - 0.5)^2 + (y - 0.5)^2)) + exp(-1000*((x + 0.5)^2 + (y + 0.5)^2))
  equations:
    - laplacian(u) - div(u*grad(V)) = laplacian(g) - div(g*grad(V))
  conditions:
    boundary: u = 0
  reference:
    exact:
      u: g
