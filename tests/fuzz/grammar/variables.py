"""The variables that a template may mention. Each comes after those that its own value mentions."""

#: The parameters or globals of a program, with their values. The arrays of `Place.arrays` follow these.
ARGUMENTS = {
    "p": "$int_argument",
    "x": "$float_argument",
    "s": "$argument",
    "n": "$length",
    "m": "${1 2 2 3 3 4 4 6 6}",
    "k": "${1 2 3}",
    "height": "${4 13 13 20 40 140}",
    "width": "${5 14 14 19 35}",
    "top": "$matrix_argument",
    "mid": "${$matrix_argument $matrix_argument $matrix_argument top top[::-1] shifted(top)}",
    "col": "${np.linspace(1,2,height) np.linspace(-1,1,height) top[:,1]}",
    "line": "${np.linspace(1,2,width) np.arange(width)*1.0 mid[2]}",
    "whole": "np.arange(height * width).reshape(height, width) % 5 - 2.0",
    "wide": "make_array((${400 720 731}, 190), np.float64, '${C C F inner}', ${False False True}, seed=5)",
    "tall": "${wide*0.5 wide wide[::-1] np.ones(wide.shape,np.float32)}",
    "items": "$list_argument",
    "twin": "${items items $list_argument}",
    "grid": "${[$list_argument,$list_argument,$list_argument] [$list_argument]*3 [items,twin,items[:]]}",
    "table": "${dict dict dict defaultdict_of_zero Counter OrderedDict}(dict($dict_argument))",
    "seen": "set(${() (1,2,3) (8,0,16,-1) range(9)})",
    "queue": "deque($list_argument${,None ,None ,4 ,6})",
    "heap": "sorted([$int_literal, $int_literal, $float_literal])",
    "packed": "array('${d d f q i}', [1, 2, 3, 4])",
    "octets": "bytearray(b'abcd')",
    "text": "$text_literal",
    "box": "$box_class($int_argument, $float_argument)",
    "other": "${box $box_class($int_argument,$float_argument)}",
    "boxes": "[Box(1, 0.5), $box_class($int_argument, $float_argument), ${box Box(3,2.5)}]",
    "chain": "Link($argument, Link($argument, ${None Link(2.5,None)}))",
    "callback": "${math.sin abs float halved scaler(3) scaler(0.5) Vector(1.0,2.0) partial(mixed,2)}",
    "rng": "np.random.${default_rng(1) default_rng(2) Generator(np.random.MT19937(3))}",
    "legacy": "np.random.RandomState(${1 2})",
    "twister": "random.Random(${1 2})",
    "cell": "Cell($float_argument)",
    "serial": "itertools.count(${0 7 0.5 2,3})",
    "kept": "[]",
}

#: What a program may alter, and so has to define for itself.
DEFINITIONS = {
    "step": "def step(value, by=0.5):\n    return value + by",
    "memo": """@functools.cache
def memo(first, second=1):
    return 1 / second if not 0 < first < 5 else memo(first - 1) + memo(first - 2, second)""",
    "recent": """@functools.lru_cache(3)
def recent(first, second=1):
    return 1 / second if not 0 < first < 7 else recent(first - 1) + recent(first - 2, second)""",
    "cell Cell Base": """class Base:
    rate = 2
    def __init__(self, level):
        self.level = level
    def get(self):
        return self.rate * 1.5
    def other(self):
        return -self.rate
class Cell(Base):
    pass""",
}

#: What a function sets before its first statement.
LOCALS = {
    "q": "$int_literal",
    "y": "$float_literal",
    "t": "${0 0.0 s}",
    "z": "${1j (0.5-2j) complex(x,1)}",
    "r": "None",
    "v": "${a*1.0 a np.zeros(n)}",
    "w": "${c+0.5 c np.ones((n,m))}",
    "pair": "(p, x)",
    "fresh": "${[p,x,1] [0]*4 [0.5,1.5,x] list(range(3))}",
    "record": "dict(${[(0,p)] [(1,x),(0,2)] ()})",
    "vector": "Vector(x, ${1.0 p})",
}
