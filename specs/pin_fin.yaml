# A pin fin over its film coefficient, conductivity and length, to calibrate, optimize and propagate.
problem:
  domain:
    x: [0, L]
  fields: [T]
  parameters:
    h: {range: [10, 200], scale: log}
    k: {range: [50, 400]}
    L: {range: [0.02, 0.1]}
  define:
    d: 0.005
    T_air: 25
    m: sqrt(4*h/(k*d))
  equations:
    - k*T_xx = 4*h/d*(T - T_air)
  conditions:
    x = 0: T = 100
    x = L: -k*T_x = h*(T - T_air)
  outputs:
    heat_flow: -k*T_x(0)*pi*d^2/4
    T_tip: T(L)
    T_mean: {mean: T}
  reference:
    exact:
      T: T_air + 75*(m*k*cosh(m*(L - x)) + h*sinh(m*(L - x)))/(m*k*cosh(m*L) + h*sinh(m*L))
