# Poisson's equation for any smooth source: a parameter that is a function.
problem:
  domain:
    x: [0, 1]
  fields: [u]
  parameters:
    f: {kind: gaussian-field, depends: [x], mean: 1, std: 0.5, length_scale: 0.2}
  equations:
    - -u_xx = f
  conditions:
    boundary: u = 0
