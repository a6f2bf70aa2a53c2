// Boost.JSON, compiled from its headers, so that Boost's headers are the only Boost package that is needed.
#include <boost/json/src.hpp>
