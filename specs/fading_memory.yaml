# A Volterra equation: a response that is damped by an exponentially fading memory of itself.
problem:
  domain: {t: [0, 4]}
  fields: [y]
  equations:
    - y_t = -2*integral(exp(-2*(t - s))*y(s), s, 0, t)
  conditions:
    t = 0: y = 1
  reference:
    exact: {y: exp(-t)*(cos(t) + sin(t))}
