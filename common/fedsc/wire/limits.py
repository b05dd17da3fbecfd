"""A coordinator's limits on an upload. It enforces them, and a site looks before it spends a release."""

from fedsc.v1.site_pb2 import HelloResponse


def excess(limits: HelloResponse, *, size: int = 0, features: int = 0, vectors: int = 0) -> str | None:
    """Which limit the upload is over, and the cure. A limit of 0 is one that was not stated."""
    for count, limit, what, flag in (
        (size, limits.max_summary_bytes, "bytes", "--max-upload"),
        (features, limits.max_features, "features", "--max-features"),
        (vectors, limits.max_vectors, "vectors", "--max-vectors"),
    ):
        if count > limit > 0:
            return (
                f"{count:,} {what} are over the coordinator's limit of {limit:,}. "
                f"Use less data, or have the operator raise {flag}."
            )
    return None
