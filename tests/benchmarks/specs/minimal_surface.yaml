# The minimal surface equation, with Scherk's surface as its solution.
problem:
  domain:
    x: [-1.4, 1.4]
    y: [-1.4, 1.4]
  fields: [u]
  define:
    g: log(cos(y)/cos(x))
  equations:
    - (1 + u_y^2)*u_xx - 2*u_x*u_y*u_xy + (1 + u_x^2)*u_yy = 0
  conditions:
    boundary: u = g
  reference:
    exact:
      u: g
