"""An embedding model behind an OpenAI-compatible endpoint, as answers for a loopback `Provider`."""

from tests.support.provider import reply


def embeddings(*vectors):
    return reply({"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]})


def knowing(*synonyms):
    """A model with an axis for each group of words, and one more for texts that hold none of them."""

    def vector(text):
        axes = [int(any(word in text.lower() for word in group)) for group in synonyms]
        return [*axes, int(not any(axes))]

    return lambda handler: embeddings(*map(vector, handler.received.json["input"]))(handler)


def texts(requests):
    return [text for request in requests for text in request.json["input"]]
