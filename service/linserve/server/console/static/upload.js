// The files that the user chose. They go to the server once, and again only if it turns out not to have them.

import { call, fault, send, url } from "./api.js";

export class Upload {
  #wasSent = false;

  constructor(files, limit) {
    this.files = files;
    this.limit = limit;
    const bytes = [...crypto.getRandomValues(new Uint8Array(16))];
    this.address = url(`/console/uploads/${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`);
  }

  /** POST a form of `fields` to `action`, which is "columns" or "train". */
  async post(action, fields, options) {
    const withFiles = (files) => {
      const body = new FormData();
      for (const [name, value] of [...fields, ...files.map((file) => ["data", file])]) body.append(name, value);
      return call("POST", `${this.address}/${action}`, { ...options, body, need: "admin" });
    };
    if (this.files.reduce((size, file) => size + file.size, 0) > this.limit) {
      const message = `This server takes up to ${this.limit.toLocaleString("en")} bytes (its setting max_train_bytes).`;
      throw fault({ error: `${message} Try the table gzipped or as Parquet.`, code: "body_too_large" });
    }
    try {
      if (this.#wasSent) return await withFiles([]);
    } catch (error) {
      if (error.code !== "unknown_upload") throw error;
    }
    this.#wasSent = true;
    return withFiles(this.files);
  }

  /** The server removes an unused upload in the end, so a failure here does no harm. */
  async forget() {
    if (this.#wasSent) await send("DELETE", this.address).catch(() => {});
  }
}
