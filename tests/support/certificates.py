"""Self-signed certificates for loopback, made by openssl."""

import subprocess


def certificate(folder, name="server"):
    """The settings `tls_cert` and `tls_key`. The certificate is its own authority."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *options.split(), *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return {"tls_cert": cert, "tls_key": key}
