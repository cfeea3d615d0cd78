# A heated copper bar pressed against a steel bar, in SI units. The temperature jumps across the imperfect contact.
problem:
  domain: {x: [0, 0.1]}
  fields:
    - {name: T1, region: x < 0.04}
    - {name: T2, region: x > 0.04}
  define: {k1: 400, k2: 16, source: 2e5, resistance: 1e-3, flux: 0.04*source}
  equations:
    - k1*T1_xx + source = 0
    - k2*T2_xx = 0
  conditions:
    x = 0: T1_n = 0
    x = 0.04:
      - k1*T1_n = k2*T2_n
      - T1 - T2 = -resistance*k1*T1_n
    x = 0.1: T2 = 20
  reference:
    exact:
      T1: 20 + flux*(0.06/k2 + resistance) + source*(0.04^2 - x^2)/(2*k1)
      T2: 20 + flux*(0.1 - x)/k2
