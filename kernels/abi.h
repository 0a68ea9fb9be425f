// Lets a program assert that its structs and kernels are as the host declares them.
// src/device/assertions.rs writes them. The prefix keeps these names apart from a comparator's.
#pragma once
#include "platform.h"

#ifdef __CUDACC_RTC__
// NVRTC has no `offsetof`.
#define GPU_SORT_OFFSET_OF(type, field) __INTADDR__(&((type*)0)->field)
#else
#define GPU_SORT_OFFSET_OF(type, field) __builtin_offsetof(type, field)
#endif

namespace gpu_sort_abi {

// Stands for any pointer, since the host may know an address as one of plain bytes.
struct Pointer;
template <class T, u64 COUNT> struct Array;
template <class... T> struct Parameters;

template <class T> using Void = void;

// A type in the terms in which the host names it.
template <class T, class = void> struct Named { using Type = T; };
template <class T> struct Named<T*> { using Type = Pointer; };
template <class T, u64 COUNT> struct Named<T[COUNT]> { using Type = Array<typename Named<T>::Type, COUNT>; };
template <class... T> struct Named<void(T...)> { using Type = Parameters<typename Named<T>::Type...>; };
// A template whose instances all have one layout calls the instance that the host declares `HostTwin`.
template <class T> struct Named<T, Void<typename T::HostTwin>> { using Type = typename T::HostTwin; };

template <class A, class B> constexpr bool ARE_SAME = false;
template <class A> constexpr bool ARE_SAME<A, A> = true;
template <class Actual, class Declared> constexpr bool MATCHES = ARE_SAME<typename Named<Actual>::Type, Declared>;

}  // namespace gpu_sort_abi
