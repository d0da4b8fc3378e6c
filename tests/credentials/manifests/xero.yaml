# Xero's accounting API. The tests add `spec`, `origin` and `oauth.token_url`.
name: xero
tls: {ca: "file:ca.pem"}
oauth:
  client_id: xero-client
  client_secret: file:client-secret
bind:
  xero-tenant-id: "{caller.tenant}"
