# Brick and insulation in flux form, in millimetres and degrees Celsius, with convection on both faces.
problem:
  domain:
    x: [0, 300]
  fields: [T, q]
  define:
    brick: 0.8e-3
    wool: 0.04e-3
    k: where(x < 200, brick, wool)
    h_in: 8e-6
    h_out: 25e-6
    Q: (20 - (-10))/(1/h_in + 200/brick + 100/wool + 1/h_out)
  equations:
    - q = -k*T_x
    - q_x = 0
  conditions:
    x = 0: q = h_in*(20 - T)
    x = 300: q = h_out*(T + 10)
  reference:
    exact:
      T: 20 - Q*(1/h_in + min(x, 200)/brick + max(x - 200, 0)/wool)
      q: Q
