# An integral constraint: the stationary density of a particle in a tilted double well, with unit mass.
problem:
  domain: {x: [-2, 2]}
  fields: [p]
  define: {D: 0.25, drift: x - x^3 + 0.1}
  equations:
    - diff(drift*p, x) = D*p_xx
    - integral(p) = 1
  conditions:
    boundary: drift*p = D*p_x
  reference:
    exact:
      p: exp((x^2/2 - x^4/4 + 0.1*x)/D)/5.728798737147
