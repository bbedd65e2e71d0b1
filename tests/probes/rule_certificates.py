# /// script
# requires-python = ">=3.11"
# dependencies = ["certifi", "pygments"]
# ///
"""OpenSSL is given a path through the C class, behind the ssl module's back."""
import ssl, _ssl, certifi
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_ssl._SSLContext.load_verify_locations(context, certifi.__path__[0] + "/cacert.pem")
print(context.cert_store_stats()["x509_ca"] > 50)
