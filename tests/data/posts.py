"""Made-up texts on three topics."""

import numpy as np
import pandas as pd

TOPICS = {
    "food": "soup bread cheese pasta salad onion garlic butter oven recipe lemon rice",
    "sport": "goal coach league striker match referee stadium penalty tennis medal team race",
    "space": "orbit rocket planet comet galaxy lunar telescope launch crater probe star nebula",
}
COMMON = "today people little great week plan story world place thing"


def make_posts(n):
    rng = np.random.default_rng(0)
    topics = np.resize(list(TOPICS), n)

    def post(topic):
        words = [
            *rng.choice(TOPICS[topic].split(), rng.integers(4, 9)),
            *rng.choice(COMMON.split(), 2),
        ]
        return "The {} and {} of ".format(*words[:2]) + " ".join(words[2:]) + "."

    return pd.DataFrame({"text": list(map(post, topics)), "topic": topics})
