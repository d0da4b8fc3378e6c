# Australia's Consumer Data Right, whose spec names no security scheme. The tests add `spec` and `origin`.
name: cdr
tls: {certificate: "file:transport.pem", key: "file:transport.key", ca: "file:ca.pem"}
credential: "file:consents/{caller.customer}"
auth: bearer
bind:
  x-v: "{operation.x-version}"
  x-fapi-interaction-id: "{uuid}"
  x-fapi-auth-date: "{caller.authenticated_at}"
