# Liouville's equation, with the metric of a hyperbolic disk as its solution. No default of pinnspec was tuned on it.
problem:
  domain:
    x: [-1, 1]
    y: [-1, 1]
  fields: [u]
  define:
    g: log(3.2/(1.6^2 - x^2 - y^2))
  equations:
    - laplacian(u) = exp(2*u)
  conditions:
    boundary: u = g
  reference:
    exact:
      u: g
