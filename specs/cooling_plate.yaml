# A plate cooling through one edge, in metres, seconds and kelvin.
problem:
  domain:
    x: [0, 0.04]
    y: [0, 0.02]
    t: [0, 30]
  fields: [T]
  define:
    rho: 8000
    c: 500
    k: 200
  equations:
    - rho*c*T_t = k*laplacian(T)
  conditions:
    t = 0: T = 300 + 700*sin(pi*x/0.08)
    x = 0: T = 300
    x = 0.04 or y = 0 or y = 0.02: T_n = 0
  reference:
    exact:
      T: 300 + 700*sin(pi*x/0.08)*exp(-k/(rho*c)*(pi/0.08)^2*t)
