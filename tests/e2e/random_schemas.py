"""Seeded random JSON Schemas, each with documents that are meant to fit it or to just miss."""

import random

LETTERS = 'ab Z0"\\/\n\té黄🌇'
PATTERNS = {
    r"^[a-c]{2,4}\d?$": ["ab", "abca7", "a", "abd"],
    r"^(?!\.)(?!.*\.\.)[\w.]+@x\.(com|org)$": ["a.b@x.org", ".a@x.com", "a..b@x.com"],
    r"b[^a-z\n]": ['ab"', "b黄c", "bb"],
    r"^\S+( \S+)?$|^$": ["", "é \\", "a  b"],
    r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$": ["-1.5", "+.", "007"],
}
FORMATS = {
    "date": ["2024-02-29", "2023-02-29", "1999-12-31"],
    "uuid": ["123e4567-e89b-12d3-a456-426614174000", "123"],
    "ipv4": ["10.0.0.255", "10.0.0.256"],
}
TREE = {
    "type": "object",
    "properties": {"leaf": {"type": "boolean"}, "more": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}},
    "required": ["leaf"],
    "additionalProperties": False,
}


class Schemas:
    """Each method returns a schema, and a function that draws a document."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def root(self):
        schema, draw = self.object(0)
        return schema | {"$defs": {"Tree": TREE}}, draw

    def any(self, depth):
        kinds = [self.number, self.number, self.text, self.patterned, self.listed, self.plain]
        kinds += [self.array, self.tuple, self.object, self.mapping, self.union, self.tagged, self.tree] * (depth < 3)
        return self.random.choice(kinds)(depth + 1)

    def some(self, **keywords):
        return {key: value for key, value in keywords.items() if self.random.random() < 0.5}

    def text_of(self, most):
        return "".join(self.random.choices(LETTERS, k=self.random.randint(0, most)))

    def plain(self, _):
        kind, values = self.random.choice(
            [("null", [None, 0]), ("boolean", [True, False]), (["integer", "null"], [3, None])]
        )
        return {"type": kind}, lambda: self.random.choice(values)

    def number(self, _):
        choose, is_whole = self.random.choice, self.random.random() < 0.5
        low = choose([-1000, -12.5, -1, 0, 0.25, 9, 99.75])
        high = low + choose([8, 10.5, 2000])
        bounds = {choose(["minimum", "exclusiveMinimum"]): low, choose(["maximum", "exclusiveMaximum"]): high}
        schema = {"type": "integer" if is_whole else "number"} | self.some(**bounds)
        schema |= {"multipleOf": choose([2, 7])} if is_whole and self.random.random() < 0.3 else {}

        def draw():
            value = choose([low, high, low + 1, high - 0.125, low - 0.001, round(self.random.uniform(low, high), 3)])
            return int(value) if is_whole else value

        return schema, draw

    def text(self, _):
        return {"type": "string"} | self.some(minLength=2, maxLength=self.random.randint(2, 6)), lambda: self.text_of(6)

    def patterned(self, _):
        keyword, known = self.random.choice([("pattern", PATTERNS), ("pattern", PATTERNS), ("format", FORMATS)])
        chosen = self.random.choice(list(known))
        lengths = self.some(minLength=3, maxLength=12) if keyword == "pattern" else {}
        return {"type": "string", keyword: chosen} | lengths, lambda: self.random.choice(known[chosen])

    def listed(self, _):
        values = self.random.sample(["a", "ab", "7", 'é"', 7, 1.5, None, True, [1, "x"], {"k": None}], 3)
        return {"enum": values}, lambda: self.random.choice([*values, "other"])

    def array(self, depth):
        item, draw = self.any(depth)
        schema = {"type": "array", "items": item} | self.some(minItems=self.random.randint(1, 2), maxItems=3)
        return schema, lambda: [draw() for _ in range(self.random.randint(0, 4))]

    def tuple(self, depth):
        items, draws = zip(self.any(depth), self.any(depth), strict=True)
        schema = {"type": "array", "prefixItems": list(items), "maxItems": 2} | self.some(minItems=2)
        return schema, lambda: [draw() for draw in draws][: self.random.randint(1, 3)]

    def object(self, depth):
        members = {
            name: self.any(depth) for name in self.random.sample(["a", "ab", "名", "x y"], self.random.randint(1, 3))
        }
        schema = {"type": "object", "properties": {name: each for name, (each, _) in members.items()}}
        schema |= {"required": [name for name in members if self.random.random() < 0.7], "additionalProperties": False}
        return schema, lambda: {name: draw() for name, (_, draw) in members.items() if self.random.random() < 0.95}

    def mapping(self, depth):
        value, draw = self.any(depth)
        schema = {"type": "object", "additionalProperties": value} | self.some(
            maxProperties=1, propertyNames={"maxLength": 2}
        )
        return schema, lambda: {self.text_of(3): draw() for _ in range(self.random.randint(0, 2))}

    def union(self, depth):
        choices, draws = zip(self.any(depth), self.any(depth), strict=True)
        return {"anyOf": list(choices)}, lambda: self.random.choice(draws)()

    def tagged(self, depth):
        bodies = {tag: self.any(depth) for tag in ("cat", "car")}
        choices = [
            {"properties": {"kind": {"const": tag}, "body": body}, "required": ["kind", "body"], "type": "object"}
            for tag, (body, _) in bodies.items()
        ]
        return {"oneOf": choices}, lambda: {"kind": (tag := self.random.choice(list(bodies))), "body": bodies[tag][1]()}

    def tree(self, _):
        def draw():
            return {"leaf": True} | self.some(more=[draw()] if self.random.random() < 0.6 else [])

        return {"$ref": "#/$defs/Tree", "description": "A tree"}, draw
