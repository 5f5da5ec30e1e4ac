// One request to the gateway, and its refusal as an error.

export class Refusal extends Error {
  constructor({ status = 0, code = "unreachable", detail, errors = [] }) {
    super(detail ?? "Roundel cannot be reached. Check your connection, and try again.");
    Object.assign(this, { status, code, errors });
  }

  /** Whether the same request may yet succeed. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export async function request(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Refusal({});
  }
  if (response.ok) return response;
  throw new Refusal({ status: response.status, ...(await response.json().catch(() => ({}))) });
}
