# The routes of signing in. They are no part of the public API, so Roundel's own document does not have them.
openapi: 3.1.0
info: {title: Signing in, version: "1"}
paths:
  /console/session:
    parameters: &headers
      - name: Authorization
        in: header
        schema:
          anyOf:
            - {type: string}
            - {type: string, pattern: "^(Bearer|link|oidc) [ -~]{0,80}$"}
            - {type: string, pattern: "^oidc state=STATE&(code|error|error_description)=[!-~]{0,40}$"}
            - {type: string, pattern: "^Bearer OF_TERMINAL[!-~]{0,50}$"}
            - {const: Bearer ADMIN_KEY}
      - {name: Origin, in: header, schema: {anyOf: [{type: string}, {const: PUBLIC_URL}]}}
      - {name: Roundel-CSRF, in: header, schema: {type: string}}
      - {name: X-Forwarded-Proto, in: header, schema: {type: string}}
      - {name: X-Workspace-Id, in: header, schema: {anyOf: [{type: string}, {const: default}]}}
      - {name: roundel_sign_in, in: cookie, schema: {anyOf: [{type: string}, {const: attempt}]}}
      - name: roundel_session
        in: cookie
        schema: {anyOf: [{type: string}, {type: string, pattern: "^OF_BROWSER[!-~]{0,50}$"}]}
    get: &operation
      responses:
        2XX: {description: Done}
        4XX:
          description: Refused
          content: {application/problem+json: {schema: {type: object, required: [code, detail]}}}
    post: *operation
    delete: *operation
  /console/oidc: {parameters: *headers, get: *operation, post: *operation}
  /console/oidc/device: {parameters: *headers, post: *operation, put: *operation, delete: *operation}
