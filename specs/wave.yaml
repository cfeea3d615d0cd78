# A vibrating string, released with both a displacement and a velocity.
problem:
  domain:
    x: [0, 1]
    t: [0, 1]
  fields: [u]
  equations:
    - u_tt = u_xx
  conditions:
    t = 0:
      - u = sin(pi*x)/2
      - u_t = pi*sin(3*pi*x)
    boundary: u = 0
  reference:
    exact:
      u: sin(pi*x)*cos(pi*t)/2 + sin(3*pi*x)*sin(3*pi*t)/3
