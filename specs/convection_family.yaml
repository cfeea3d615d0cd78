# A sine wave carried round a ring, for every speed from 1 to 9.
problem:
  domain:
    x: [0, 2*pi]
    t: [0, 1]
  periodic: [x]
  fields: [u]
  parameters:
    beta: {range: [1, 9]}
  equations:
    - u_t + beta*u_x = 0
  conditions:
    t = 0: u = sin(x)
  reference:
    exact:
      u: sin(x - beta*t)
