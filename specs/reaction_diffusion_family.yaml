# Fisher's equation on a ring, over two parameters: diffusion and growth.
problem:
  domain:
    x: [0, 2*pi]
    t: [0, 1]
  periodic: [x]
  fields: [u]
  parameters:
    nu: {range: [1, 5]}
    rho: {range: [1, 5]}
  equations:
    - u_t = nu*u_xx + rho*u*(1 - u)
  conditions:
    t = 0: u = exp(-(x - pi)^2/(2*(pi/4)^2))
  reference:
    solver: spectral
