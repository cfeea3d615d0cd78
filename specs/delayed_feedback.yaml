# A delay equation: a controller that acts on the deviation of one time unit earlier, and so overshoots.
problem:
  domain: {t: [0, 3]}
  fields: [y]
  equations:
    - y_t = -y(t - 1)
  conditions:
    t <= 0: y = 1
  reference:
    exact:
      y: 1 - t + max(t - 1, 0)^2/2 - max(t - 2, 0)^3/6
