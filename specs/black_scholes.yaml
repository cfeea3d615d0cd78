# The Black-Scholes price of a European call, with data at the final time.
problem:
  domain:
    S: [0, 300]
    t: [0, 1]
  fields: [V]
  define:
    K: 100
    r: 0.05
    sigma: 0.2
    d1: (log(S/K) + (r + sigma^2/2)*(1 - t))/(sigma*sqrt(1 - t))
    d2: d1 - sigma*sqrt(1 - t)
  equations:
    - V_t + sigma^2*S^2*V_SS/2 + r*S*V_S - r*V = 0
  conditions:
    t = 1: V = max(S - K, 0)
    S = 0: V = 0
    S = 300: V = S - K*exp(-r*(1 - t))
  reference:
    exact:
      V: S*(1 + erf(d1/sqrt(2)))/2 - K*exp(-r*(1 - t))*(1 + erf(d2/sqrt(2)))/2
