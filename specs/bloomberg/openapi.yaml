openapi: 3.1.0
info:
  title: Bloomberg HTTP wrapper (illustrative)
  version: "1"
  description: >-
    Follows blpapi-http, a wrapper last changed in 2016 that a licensee hosts in front of its own BLPAPI
    endpoint. Bloomberg's current products are not described here.
servers:
  - url: https://blpapi.example
    description: Stands for your own host.
security:
  - clientCertificate: []
paths:
  /request?ns=blp&service=refdata&type=ReferenceDataRequest:
    post:
      operationId: referenceData
      summary: Last price and other reference data of securities
      description: Changes nothing, although it is a POST.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [securities, fields]
              properties:
                securities: {type: array, minItems: 1, items: {type: string, examples: [IBM US Equity]}}
                fields: {type: array, minItems: 1, items: {type: string, examples: [PX_LAST]}}
      responses:
        "200":
          description: Says "OK" even when it holds a responseError or a securityError.
          content:
            application/json:
              schema:
                type: object
                properties:
                  status: {type: integer}
                  message: {type: string}
                  data:
                    type: array
                    items:
                      type: object
                      properties:
                        responseError: {type: object}
                        securityData:
                          type: array
                          items:
                            type: object
                            properties:
                              security: {type: string}
                              fieldData: {type: object}
                              fieldExceptions: {type: array, items: {type: object}}
                              securityError: {type: object}
components:
  securitySchemes:
    clientCertificate: {type: mutualTLS}
