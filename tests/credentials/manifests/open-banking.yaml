# UK Open Banking payments. The tests add `spec`, `origin` and `oauth.token_url`.
name: payments
tls: {certificate: "file:transport.pem", key: "file:transport.key", ca: "file:ca.pem"}
oauth:
  client_id: tpp-client
  private_key: file:signing.key
  kid: signing-1
credential:
  PSUOAuth2Security: "file:consents/{caller.customer}"
signature:
  header: x-jws-signature
  applies: where_declared
  key: file:signing.key
  kid: signing-1
  iat: http://openbanking.org.uk/iat
  claims:
    http://openbanking.org.uk/iss: org-id/software-id
    http://openbanking.org.uk/tan: openbanking.org.uk
  crit: [http://openbanking.org.uk/iat, http://openbanking.org.uk/iss, http://openbanking.org.uk/tan]
idempotency_header: x-idempotency-key
bind:
  x-fapi-interaction-id: "{uuid}"
