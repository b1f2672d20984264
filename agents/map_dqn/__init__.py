"""`map-dqn`: a radio map says where to look, and a Q-network says which looks are worth it."""

from agents.map_dqn.agent import MapDqn
from agents.map_dqn.settings import MapDqnSettings

__all__ = ["MapDqn", "MapDqnSettings"]
