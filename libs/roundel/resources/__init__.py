"""The parts of `AsyncClient`, such as `client.documents`. Those of `Client`, in `sync`, are generated from them."""
