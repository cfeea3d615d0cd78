# Fisher's equation, with a travelling front as its solution. No default of pinnspec was tuned on it.
problem:
  domain:
    x: [-5, 10]
    t: [0, 1]
  fields: [u]
  define:
    g: 1/(1 + exp(x - 5*t))^2
  equations:
    - u_t = u_xx + 6*u*(1 - u)
  conditions:
    t = 0: u = g
    boundary: u = g
  reference:
    exact:
      u: g
