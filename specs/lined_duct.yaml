# Sound in a lossy duct with an open end: a complex field.
problem:
  domain:
    x: [0, 1]
  fields: [{name: p, complex: true}]
  define:
    k: 12 + 0.8*i
  equations:
    - p_xx + k^2*p = 0
  conditions:
    x = 0: p = 1
    x = 1: p_x = i*k*p
  reference:
    exact:
      p: exp(i*k*x)
