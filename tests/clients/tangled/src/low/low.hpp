#include "../high/high.hpp"
#include "high/high.hpp"
